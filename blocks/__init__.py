"""Saved settings, editable in the Prefect UI and named from recipes as block://NAME."""

from tokenkiln.blocks.saved import ComputeBlock, TokenizerBlock, TranslatorBlock, WorkspaceBlock

__all__ = ["ComputeBlock", "TokenizerBlock", "TranslatorBlock", "WorkspaceBlock"]
