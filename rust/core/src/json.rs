//! Token ids as JSON, which Python's encoder would take most of a `show` to write.

use crate::dtype::{Dtype, Integer, with_integer};

pub fn token_list(dtype: Dtype, stored: &[u8]) -> String {
    let mut json = String::with_capacity(stored.len() / dtype.width() * 6 + 2);
    let mut digits = itoa::Buffer::new();
    json.push('[');
    with_integer!(dtype, T => for token in T::values(stored) {
        json.push_str(digits.format(token));
        json.push(',');
    });
    if !stored.is_empty() {
        json.pop();
    }
    json + "]"
}
