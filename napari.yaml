name: napari-finegrain
display_name: Finegrain
visibility: public
categories: ["Acquisition", "Segmentation", "IO"]
contributions:
  commands:
    - id: napari-finegrain.dock
      title: Inspect a survey and plan its re-scans
      python_name: napari_finegrain.gui.dock:InspectionDock
    - id: napari-finegrain.read
      title: Open an infrared scan
      python_name: napari_finegrain.gui.reader:get_reader
    - id: napari-finegrain.phantom
      title: Open a simulated breast core
      python_name: napari_finegrain.gui.reader:sample_layers
  widgets:
    - command: napari-finegrain.dock
      display_name: Inspect
  readers:
    - command: napari-finegrain.read
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.hdr", "*.dat", "*.img", "*.bsp", "*.dmt", "*.dmd", "*.ptir", "*.zarr",
         "*.mat", "*.h5", "*.hdf5", "*.npy", "*.npz", "*.fsm", "*.map"]
  sample_data:
    - command: napari-finegrain.phantom
      key: phantom
      display_name: Simulated breast core
