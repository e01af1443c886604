"""The release number. It is here, not in the package's metadata, because reading that slows every start."""

VERSION = "0.1.0"
