name: napari-finegrain
display_name: Finegrain
visibility: public
categories: ["Acquisition", "Segmentation", "IO"]
contributions:
  commands:
    - id: napari-finegrain.dock
      title: Inspect a survey and plan its re-scans
      python_name: napari_finegrain.gui.dock:InspectionDock
    - id: napari-finegrain.study
      title: Analyse many cores
      python_name: napari_finegrain.gui.side_docks:StudyDock
    - id: napari-finegrain.train
      title: Train a model
      python_name: napari_finegrain.gui.side_docks:TrainDock
    - id: napari-finegrain.read
      title: Open an infrared scan
      python_name: napari_finegrain.gui.reader:get_reader
    - id: napari-finegrain.phantom
      title: Open a simulated breast core
      python_name: napari_finegrain.gui.reader:sample_layers
  widgets:
    - command: napari-finegrain.dock
      display_name: Inspect
    - command: napari-finegrain.study
      display_name: Study
    - command: napari-finegrain.train
      display_name: Train
  readers:
    - command: napari-finegrain.read
      # Only what nothing else opens: napari asks which reader to use wherever two claim a pattern.
      accepts_directories: false
      filename_patterns: ["*.bsp", "*.dmt", "*.dmd", "*.ptir", "*.fsm", "*.dat", "*.bsq", "*.bil", "*.bip"]
  sample_data:
    - command: napari-finegrain.phantom
      key: phantom
      display_name: Simulated breast core
