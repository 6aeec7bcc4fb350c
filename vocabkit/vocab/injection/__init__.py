"""Token selection, for `inject`, `build-vocab` and `adapt`."""
