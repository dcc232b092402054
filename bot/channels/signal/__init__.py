"""Signal, through signal-cli-rest-api in json-rpc mode."""
