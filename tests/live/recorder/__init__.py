"""Plays scenarios against real Nomad clusters, and saves what they leave behind as labelled captures."""
