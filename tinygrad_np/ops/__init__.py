"""Tensor operations. Each one's forward, derivative rule and public function stand together."""
