// Package version says which release of gotrace this is.
package version

// Version is set by the release build, through the linker.
var Version = "0.1.0"
