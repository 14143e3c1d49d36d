// What max, min, argmax and argmin share. `TOP` says which end of the order they look for.

using Value = Either<same<T, bool>, u8, Wide<T>>;

// No element is behind it. The cast saturates for integers.
__device__ inline Value worst() { return cast<Value>(bit_cast<f32>(TOP ? 0xff800000u : 0x7f800000u)); }

// A NaN is ahead of every number, and level with another NaN.
__device__ inline bool is_ahead(Value a, Value b) { return (TOP ? a > b : a < b) || (a != a && b == b); }
