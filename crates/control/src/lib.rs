//! The runtime of every control loop: caches, queue, plans and their execution.
