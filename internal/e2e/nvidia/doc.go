// Package nvidia tests the recording of CUDA. Most tests need an NVIDIA GPU,
// CUDA 13 and PyTorch, and run through scripts/test-nvidia. The rest replay
// what the agent put in its rings on such a machine, and run anywhere.
package nvidia
