"""The step `keep`. The name `steps.keep` is the decorator's."""
