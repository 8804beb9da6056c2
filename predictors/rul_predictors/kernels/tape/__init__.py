"""The tape: a fast way to get a small network's gradient on a CPU.

In a network this small, torch spends its time on dispatch, not arithmetic. So we run the module once, write each
operation down on a *tape*, and let a compiled kernel play that forwards and backwards for every batch. The module stays
the only definition of the network.

A *slot* is a numbered place for one scalar of the network, such as one input or one hidden unit at one point in time.
The tape's operations read and write slots. Slot 0 always holds 0, and slot 1 holds 1.

Take `relu(linear(x))`, with 2 inputs and 1 output. The inputs are slots 2 and 3, so the module is called on the
"values" [[2, 3]]. The linear layer's matrix is (w0, w1, bias), padded to 4 by 4, and the tape becomes:

    LINEAR  inputs [2, 3, 1, 1]  outputs [4, 5, 6, 7]   slot 4 = w0 * slot 2 + w1 * slot 3 + bias; 5 to 7 are padding
    RELU    [8, 4]                                      slot 8 = relu(slot 4)

Each line is an `Operation`, and each list is one row of its *table*. A layer that acts on 12 points has 12 rows. The
kernel does each row for 16 or 32 windows at once, and then goes back up the tape for the gradients.

- `recorder` runs the module on tensors that hold slot numbers in place of values. It refuses what it does not know.
- `builder` collects the operations, and packs them into arrays.
- `replay` has the kernels that play those arrays, and `player` feeds them.
- `checking` holds each tape to autograd before it is used.
"""
