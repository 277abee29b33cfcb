"""The dock without its window: its state, the controller that changes it, and their background work.

Nothing here imports Qt, and nothing imports torch until there is work to do.
"""
