inline int inner() { return 1; }
