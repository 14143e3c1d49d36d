//! The macros that turn a shape rule and its kernels into a registered op.
//!
//! They only translate signatures. What a parameter means follows from its type, through the traits
//! of `axten-tensor-core`, which is the one crate that their expansions need.

#![forbid(unsafe_code)]

mod kernel;
mod op;
mod syntax;

use proc_macro::TokenStream;
use syn::{ItemFn, Path, parse_quote};

/// Defines an attribute twice: once for users of the single crates and once for the facade to
/// re-export. They differ only in the path by which the expansion reaches the core.
macro_rules! attribute {
    ($docs:literal, $single:ident, $facade:ident) => {
        #[doc = include_str!($docs)]
        #[proc_macro_attribute]
        pub fn $single(options: TokenStream, item: TokenStream) -> TokenStream {
            expand($single::expand, parse_quote!(::axten_tensor_core), options, item)
        }

        #[doc = include_str!($docs)]
        #[doc = "\n\nThis is the form that the `axten` crate re-exports."]
        #[proc_macro_attribute]
        pub fn $facade(options: TokenStream, item: TokenStream) -> TokenStream {
            expand($single::expand, parse_quote!(::axten), options, item)
        }
    };
}

attribute!("op.md", op, facade_op);
attribute!("kernel.md", kernel, facade_kernel);

type Expander = fn(Path, proc_macro2::TokenStream, ItemFn) -> syn::Result<proc_macro2::TokenStream>;

fn expand(expander: Expander, core: Path, options: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = syn::parse(item).and_then(|function| expander(core, options.into(), function));
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
