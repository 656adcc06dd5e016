# Builds the examples into ../build. The software GPU is a gfx90a; for a real GPU, set ARCH.
ARCH ?= gfx90a
OUT ?= ../build
PROGRAMS := $(patsubst %.hip,$(OUT)/%,$(wildcard *.hip))

all: $(PROGRAMS)

$(OUT)/%: %.hip check.h
	@mkdir -p $(OUT)
	hipcc -O2 -Wall -Wextra -Werror --offload-arch=$(ARCH) $< -o $@

.PHONY: all
