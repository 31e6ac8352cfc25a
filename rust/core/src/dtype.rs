//! The integer types that tokens and indices are stored in.

use std::fmt;
use std::str::FromStr;

use bytemuck::Pod;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
}

/// The Rust side of a [`Dtype`].
pub trait Integer: Pod + Ord + Default + Send + Sync + Into<i128> + TryFrom<i128> + itoa::Integer {
    const DTYPE: Dtype;

    /// Keeps the low bits.
    fn wrap(value: u64) -> Self;
    /// A negative value becomes a huge one, which every range check refuses.
    fn widen(self) -> u64;

    /// The values in `bytes`, which need no alignment.
    #[inline(always)]
    fn values(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self> {
        bytes.chunks_exact(size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }
}

macro_rules! integers {
    ($($variant:ident $type:ident $name:literal $npy:literal),*) => {
        $(impl Integer for $type {
            const DTYPE: Dtype = Dtype::$variant;

            #[inline(always)]
            fn wrap(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widen(self) -> u64 {
                self as u64
            }
        })*

        impl Dtype {
            pub const ALL: [Self; 8] = [$(Self::$variant),*];

            /// Bytes in one value.
            #[inline]
            pub fn width(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>()),* }
            }

            /// NumPy's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The name in a `.npy` header.
            pub fn descriptor(self) -> &'static str {
                match self { $(Self::$variant => $npy),* }
            }
        }
    };
}

integers!(
    U8 u8 "uint8" "|u1", I8 i8 "int8" "|i1", U16 u16 "uint16" "<u2", I16 i16 "int16" "<i2",
    U32 u32 "uint32" "<u4", I32 i32 "int32" "<i4", U64 u64 "uint64" "<u8", I64 i64 "int64" "<i8"
);

/// Evaluates `$body` with `$name` standing for the Rust type of `$dtype`.
macro_rules! with_integer {
    ($dtype:expr, $name:ident => $body:expr) => {
        with_integer!($dtype, $name => $body; U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64)
    };
    ($dtype:expr, $name:ident => $body:expr; $($variant:ident $type:ident),*) => {
        match $dtype {
            $($crate::dtype::Dtype::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_integer;

/// As [`with_integer`], with the unsigned type of the same width.
macro_rules! with_width {
    ($dtype:expr, $name:ident => $body:expr) => {
        $crate::dtype::with_width!($dtype, $name => $body; U8 I8 u8, U16 I16 u16, U32 I32 u32, U64 I64 u64)
    };
    ($dtype:expr, $name:ident => $body:expr; $($unsigned:ident $signed:ident $type:ident),*) => {
        match $dtype {
            $($crate::dtype::Dtype::$unsigned | $crate::dtype::Dtype::$signed => {
                type $name = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_width;

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|dtype| dtype.name() == name);
        found.ok_or_else(|| Error::Invalid(format!("dtype is {name}; expected an integer type such as uint16")))
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
