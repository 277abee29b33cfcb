name: napari-finegrain
