package control

// Filter precedes the Start of an ICM or of central services. It brings the files for kernelwatch.Inherit, if there are any.
const Filter Kind = "filter"
