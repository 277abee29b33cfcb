"""The napari plugin. Nothing here imports torch until there is work to do."""
