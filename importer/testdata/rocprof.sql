CREATE TABLE HIP (BeginNs, EndNs, pid, tid, Name, args, "Index");
CREATE TABLE rocTX (BeginNs, EndNs, pid, tid, Name, "Index");
CREATE TABLE OPS (BeginNs, EndNs, "dev-id", "queue-id", Name, pid, tid, "stream-id", "Index");
INSERT INTO HIP VALUES (1000, 1900, 9, 9, 'hipLaunchKernel', '', 5);
INSERT INTO rocTX VALUES (900, 3000, 9, 9, 'step', 0), (950, 951, 9, 9, 'mark', 1);
INSERT INTO OPS VALUES (2000, 2500, 0, 1, 'add(int*)', 9, 9, 2, 5), (2500, 2600, 0, 1, '<barrier packet>', 9, 9, 2, 6);
