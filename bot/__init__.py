"""What a person touches: the command line, the chat channels and the processes behind them."""
