"""One core's state: the pathologist's marks, and all that follows from them."""
