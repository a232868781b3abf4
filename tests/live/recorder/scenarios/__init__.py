"""A scenario is a function that takes a cluster, plays something on it, and returns its labels.

Its docstring becomes the capture's `about`. Labels come from the witness file and the API, never from nforensics.
"""
