"""The dock's panels. Each talks to the controller and the views, never to another panel."""
