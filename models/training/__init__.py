"""The one training loop, which every network and every loss goes through."""
