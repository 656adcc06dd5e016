// Package vgpu is a software AMD GPU, in C, that the real ROCm runtimes run on.
// README.md describes it. Package agent embeds the built library, and no other
// code may know of its insides.
package vgpu
