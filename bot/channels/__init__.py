"""One folder for each chat platform, and the protocol and text handling that they share."""
