"""Populations of recurrent networks. Tensors only: nothing here knows about prices."""
