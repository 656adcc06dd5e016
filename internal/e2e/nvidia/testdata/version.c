/* A library that is to be refused for its version. */
int cuptiGetVersion(unsigned *version)
{
	*version = VERSION;
	return 0;
}
