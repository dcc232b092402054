"""The red-line scanners (rule E1). They read the work as text, and never run or import it."""
