"""The run's devices and LLM servers."""
