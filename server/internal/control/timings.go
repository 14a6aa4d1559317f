package control

// Timings follows the ICM's Start. It brings the memory for shm.Timings, and says whether requests are Timed.
const Timings Kind = "timings"
