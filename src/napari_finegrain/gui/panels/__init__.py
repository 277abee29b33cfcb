"""The dock's panels. Each talks to the session and the views, never to another panel."""
