"""What a solve has to say: its figures, where constraints bind, warnings and failures."""
