//! `#[kernel]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Ident, ItemFn, LitStr, Path, Result, Token, Type, bracketed};

use crate::syntax::{Common, local, name_of, parameters, type_name, with_lifetime};

struct Kernel {
    common: Common,
    /// The op's type.
    op: Path,
    backend: Option<LitStr>,
    /// Variants of `DType`.
    dtypes: Vec<Ident>,
    /// The type parameter, if it is generic.
    element: Option<Ident>,
    params: Vec<Param>,
    function: ItemFn,
}

struct Param {
    name: String,
    ty: Type,
    /// The parameter as written, for errors to point at.
    tokens: TokenStream,
}

pub fn expand(core: Path, options: TokenStream, function: ItemFn) -> Result<TokenStream> {
    Kernel::parse(core, options, function).map(|kernel| kernel.generate())
}

impl Kernel {
    fn parse(core: Path, options: TokenStream, mut function: ItemFn) -> Result<Self> {
        let (mut op, mut backend, mut dtypes) = (None::<Path>, None, Vec::new());
        let common = Common::parse(core, options, |option| {
            match option.path.require_ident()?.to_string().as_str() {
                "op" => op = Some(option.value()?.parse()?),
                "backend" => backend = Some(option.value()?.parse()?),
                "dtypes" => {
                    let value = option.value()?;
                    let list;
                    bracketed!(list in value);
                    dtypes = Punctuated::<Ident, Token![,]>::parse_terminated(&list)?.iter().map(variant).collect();
                }
                _ => return Err(option.error("the options are `op`, `backend`, `dtypes`, `link` and `crate`")),
            }
            Ok(())
        })?;
        let mut op = op.ok_or_else(|| Error::new_spanned(&function.sig.ident, "name its op: `#[kernel(op = ...)]`"))?;
        if let Some(last) =
            op.segments.last_mut().filter(|last| !last.ident.to_string().starts_with(char::is_uppercase))
        {
            last.ident = type_name(&last.ident, "Op");
        }
        let generics: Vec<_> = function.sig.generics.type_params().map(|param| param.ident.clone()).collect();
        match (&generics[..], &dtypes[..]) {
            ([_, second, ..], _) => {
                return Err(Error::new_spanned(second, "a kernel has at most one type parameter, its element"));
            }
            ([element], []) => {
                return Err(Error::new_spanned(element, "list the types to build it for: `dtypes = [f32, ...]`"));
            }
            _ => {}
        }
        let params = parameters(&mut function)?.into_iter().map(|param| {
            Ok(Param { name: name_of(param)?, ty: with_lifetime(&param.ty, "'_"), tokens: param.to_token_stream() })
        });
        let params = params.collect::<Result<_>>()?;
        Ok(Self { common, op, backend, dtypes, element: generics.into_iter().next(), params, function })
    }

    fn generate(&self) -> TokenStream {
        let Self { common: Common { core, .. }, op, function, .. } = self;
        let (visibility, marker) = (&function.vis, type_name(&function.sig.ident, "Kernel"));
        let doc = format!("The constants and the registry entry of the kernel `{}`.", function.sig.ident.unraw());
        let backend = match &self.backend {
            Some(name) => quote!(::core::option::Option::Some(#name)),
            None => quote!(::core::option::Option::None),
        };
        let instances: Vec<_> = match (&self.element, &self.dtypes[..]) {
            (_, []) => vec![self.instance(quote!(ALL), None)],
            (None, dtypes) => vec![self.instance(quote!(of(&[#(#core::DType::#dtypes),*])), None)],
            (_, dtypes) => {
                dtypes.iter().map(|dtype| self.instance(quote!(of(&[#core::DType::#dtype])), Some(dtype))).collect()
            }
        };
        let alias = self.alias(self.dtypes.first());
        let roles =
            self.params.iter().map(|Param { name, ty, .. }| quote!((#name, <#ty as #core::KernelParam<_>>::ROLE)));
        let (checks, submit) = (self.checks(), self.common.submit(quote!(Kernel), quote!(__KERNEL)));
        quote! {
            #function

            #[doc = #doc]
            #[derive(Debug)]
            #visibility enum #marker {}

            const _: () = {
                use #core::__private::signature as __signature;

                const __PARAMS: __signature::KernelSignature = {
                    #alias
                    &[#(#roles),*]
                };
                #checks

                static __KERNEL: #core::Kernel =
                    #core::Kernel::new(<#op as __signature::Signature>::OP, #backend, &[#(#instances),*]);
                #submit

                #[allow(dead_code)]
                impl #marker {
                    /// How many inputs of each sort it takes.
                    #visibility const ARITY: #core::Arity = __signature::arity(__PARAMS);

                    /// How many tensors it needs, without optional ones and lists.
                    #visibility const INPUTS: usize = Self::ARITY.tensors;

                    /// Its entry in the registry.
                    #visibility fn kernel() -> &'static #core::Kernel {
                        &__KERNEL
                    }
                }
            };
        }
    }

    /// Gives the kernel's type parameter a meaning outside the kernel.
    fn alias(&self, dtype: Option<&Ident>) -> Option<TokenStream> {
        let (core, (element, dtype)) = (&self.common.core, self.element.as_ref().zip(dtype)?);
        Some(quote!(#[allow(dead_code)] type #element = #core::__private::element::#dtype;))
    }

    /// Constants that fail to compile, each on the tokens at fault, where the kernel and its op disagree.
    fn checks(&self) -> TokenStream {
        let op = &self.op;
        let each =
            self.params.iter().enumerate().map(|(index, param)| {
                fail_with(quote!(__signature::check_param::<#op>(__PARAMS, #index)), &param.tokens)
            });
        let name = self.function.sig.ident.to_token_stream();
        each.chain([fail_with(quote!(__signature::check_complete::<#op>(__PARAMS)), &name)]).collect()
    }

    /// A set of dtypes, and the function that takes the kernel's parameters from a call and runs it.
    fn instance(&self, dtypes: TokenStream, dtype: Option<&Ident>) -> TokenStream {
        let Self { common: Common { core, .. }, op, element, function, .. } = self;
        let (alias, call, kernel) = (self.alias(dtype), local("call"), &function.sig.ident);
        let (mut inputs, mut outputs, mut variables) = (TokenStream::new(), TokenStream::new(), Vec::new());
        let (mut checks, position) = (TokenStream::new(), local("position"));
        // Inputs are taken, and outputs checked, before any output is taken. So a refusal leaves every destination untouched.
        for (index, Param { name, ty, .. }) in self.params.iter().enumerate() {
            let variable = local(&format!("param_{index}"));
            let take = quote! {
                <#ty as #core::KernelParam<_>>::take(#call, const {
                    __signature::position(<#op as __signature::Signature>::PARAMS, #name)
                })?
            };
            inputs.extend(quote! {
                let #variable = match const { __PARAMS[#index].1 } {
                    #core::Role::Output(_) => ::core::option::Option::None,
                    _ => ::core::option::Option::Some(#take),
                };
            });
            checks.extend(quote! {
                if let #core::Role::Output(_) = const { __PARAMS[#index].1 } {
                    <#ty as #core::KernelParam<_>>::check_output(#call, #position)?;
                    #position += 1;
                }
            });
            outputs.extend(quote! {
                let #variable = match #variable {
                    ::core::option::Option::Some(#variable) => #variable,
                    ::core::option::Option::None => #take,
                };
            });
            variables.push(variable);
        }
        let generics = element.iter();
        let run = quote_spanned!(function.sig.output.span()=> #kernel #(::<#generics>)* (#(#variables),*));
        quote! {
            (#core::DTypeSet::#dtypes, {
                #alias
                #[allow(unused_variables, unused_mut, unused_assignments)]
                fn __run(#call: &mut #core::KernelCall<'_>) -> #core::Result<()> {
                    #inputs
                    let mut #position = 0usize;
                    #checks
                    #outputs
                    #core::__private::KernelReturn::into_result(#run)
                }
                __run
            })
        }
    }
}

/// A constant that panics with the verdict's complaint, if it has one. The call of `enforce` runs from
/// the first of `place`'s tokens to the last, and that is what the compiler underlines.
fn fail_with(verdict: TokenStream, place: &TokenStream) -> TokenStream {
    let spans: Vec<_> = place.clone().into_iter().map(|token| token.span()).collect();
    let (first, last) = (spans[0], spans[spans.len() - 1]);
    let (function, arguments) = (quote_spanned!(first=> __signature::enforce), quote_spanned!(last=> (&#verdict)));
    quote!(const _: () = #function #arguments;)
}

/// The variant of `DType` for a dtype's name.
fn variant(name: &Ident) -> Ident {
    match name.to_string() {
        word if word.starts_with("bool") || word.starts_with("complex") => type_name(name, ""),
        code => Ident::new(&code.to_uppercase(), name.span()),
    }
}
