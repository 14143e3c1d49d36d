//! What both macros need to read a function.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, FnArg, Ident, Lifetime, LitBool, Pat, PatType, Path, PathArguments, Result, Type, parse_quote};

/// The options that both macros have.
pub struct Common {
    /// The path of the core crate, or of the facade.
    pub core: Path,
    link: bool,
}

impl Common {
    /// Parses `options`, and gives those that are not common to `other`.
    pub fn parse(
        core: Path,
        options: TokenStream,
        mut other: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
    ) -> Result<Self> {
        let mut common = Self { core, link: true };
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("crate") {
                common.core = option.value()?.parse()?;
            } else if option.path.is_ident("link") {
                common.link = option.value()?.parse::<LitBool>()?.value;
            } else {
                other(option)?;
            }
            Ok(())
        });
        parser.parse2(options)?;
        Ok(common)
    }

    /// Registers the static `entry`, of the core's type `kind`, at link time.
    pub fn submit(&self, kind: TokenStream, entry: TokenStream) -> Option<TokenStream> {
        let core = &self.core;
        self.link.then(|| quote!(#core::__private::submit! { #core::__private::Linked::<#core::#kind>(&#entry) }))
    }
}

/// The parameters of a free function.
pub fn parameters(function: &mut syn::ItemFn) -> Result<Vec<&mut PatType>> {
    let typed = function.sig.inputs.iter_mut().map(|input| match input {
        FnArg::Typed(param) => Ok(param),
        FnArg::Receiver(receiver) => Err(Error::new_spanned(receiver, "shape rules and kernels are free functions")),
    });
    typed.collect()
}

/// A parameter's name, without the underscore that marks it as unused.
pub fn name_of(param: &PatType) -> Result<String> {
    match &*param.pat {
        Pat::Ident(pattern) => Ok(pattern.ident.unraw().to_string().trim_start_matches('_').to_owned()),
        other => Err(Error::new_spanned(other, "give this parameter a name, by which kernels and calls will know it")),
    }
}

/// `rms_norm` with the suffix `Op` is `RmsNormOp`.
pub fn type_name(function: &Ident, suffix: &str) -> Ident {
    let words = function.unraw().to_string();
    let capitalised = words.split('_').flat_map(|word| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
    });
    format_ident!("{}{suffix}", capitalised.collect::<String>(), span = function.span())
}

/// A local variable that cannot clash with the user's names.
pub fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `ty` with every lifetime, written or elided, replaced by `lifetime`.
pub fn with_lifetime(ty: &Type, lifetime: &str) -> Type {
    struct Replace(Lifetime);

    impl VisitMut for Replace {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new(&self.0.to_string(), lifetime.span());
        }

        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime = Some(Lifetime::new(&self.0.to_string(), reference.and_token.span));
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
            // These two are often written without their lifetime, which a bound must spell out.
            if segment.arguments.is_none() && (segment.ident == "Counts" || segment.ident == "HostRead") {
                segment.arguments = PathArguments::AngleBracketed(parse_quote!(<'_>));
            }
            visit_mut::visit_path_segment_mut(self, segment);
        }
    }

    let mut ty = ty.clone();
    Replace(Lifetime::new(lifetime, Span::call_site())).visit_type_mut(&mut ty);
    ty
}
