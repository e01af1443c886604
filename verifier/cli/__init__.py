"""The commands: thin layers over the API, which they import only once their arguments are parsed."""
