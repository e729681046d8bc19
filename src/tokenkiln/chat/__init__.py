"""Conversations: reading them in any layout, rendering them, and finding their loss masks."""
