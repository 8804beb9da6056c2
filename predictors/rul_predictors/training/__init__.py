"""Algorithm 1, and the engines that compute its gradients."""
