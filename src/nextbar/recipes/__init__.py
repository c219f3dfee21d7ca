"""The classic set-ups, as settings over the layers below."""
