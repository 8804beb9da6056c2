"""The tape: a fast way to get a small network's gradient on a CPU.

In a network this small, torch spends its time on dispatch, not arithmetic. So we run the module once, write each
operation down on a *tape*, and let a compiled kernel play that forwards and backwards for every batch. The module stays
the only definition of the network.

A *slot* is a numbered place for one scalar of the network, such as one input or one hidden unit at one point in time.
The tape's operations read and write slots.

- `recorder` runs the module on tensors that hold slot numbers in place of values. It refuses what it does not know.
- `builder` collects the operations, and packs them into arrays.
- `replay` has the kernels that play those arrays, and `player` feeds them.
- `checking` holds each tape to autograd before it is used.
"""
