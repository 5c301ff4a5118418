"""What only `compile` needs: guards on Python state, and the capture and replay of a call."""
