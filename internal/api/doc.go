// Package api reads the description of a C API and decodes recorded calls by
// it. The same description generates the agent's wrappers and the reference
// page, so both sides lay a call's arguments out alike.
//
// A description has one declaration a line. A line that starts with a tab
// continues the one before, and "#" starts a comment line.
//
//	status TYPE NAME...                 results of TYPE are errors, except 0 and the NAMEs
//	enum TYPE NAME=VALUE...
//	struct TYPE SIZE FIELD:TYPE@OFFSET...   only the fields worth showing
//	func NAME([in|out] PARAM TYPE, ...) TYPE TAG...
//
// The built-in types are i8 to i64, u8 to u64, f32, f64, bool, ptr, stream (the
// handle of the stream that the call's work goes to), str (a C string), dim3,
// textN (N bytes of text inside a struct) and void. A type named TYPE/5 stands
// in for TYPE on release 5 of the runtime, which laid it out differently.
//
// "in" and "out" mark a pointer to one value of the type. It is read after the
// call: an "out" only if the call succeeded.
//
// The tags are:
//
//	@VERSION,...   export the function under these symbol versions; "@" alone for none
//	alias=SYMBOL   export it under this name too
//	core=N amd=N image=N amd48=N amd51=N   its slot in that HSA table
//	always         record it while paused, since later windows need it
//	poll           fold identical calls in a row
//	sync           collect finished GPU work when it returns
//	before=F after=F   have the agent call gt_F() before it, or gt_F(result) after it
//	reports        its result is an earlier call's error, not its own
//	launch replay copy fill collective   the GPU work that it asks for
//	bytes=A*B*...  how much it copies or fills, from its arguments
//	stream=ARG     where its stream is, if not in a parameter of that type
package api
