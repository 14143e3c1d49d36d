//! `#[op]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, ItemFn, Lit, LitStr, Path, Result, ReturnType, Type, Visibility};

use crate::syntax::{Common, local, name_of, parameters, type_name, with_lifetime};

struct Op {
    common: Common,
    name: String,
    is_method: bool,
    is_compact: bool,
    dispatch: usize,
    view: Option<Expr>,
    docs: Vec<Attribute>,
    visibility: Visibility,
    /// The name of the allocating call.
    function: Ident,
    /// The name of the op's type.
    marker: Ident,
    params: Vec<Param>,
    /// The type inside the rule's `Result`.
    outputs: TokenStream,
    rule: ItemFn,
}

struct Param {
    name: String,
    variable: Ident,
    ty: Type,
    default: Option<Expr>,
}

pub fn expand(core: Path, options: TokenStream, rule: ItemFn) -> Result<TokenStream> {
    let op = Op::parse(core, options, rule)?;
    let parts = [op.marker_type(), op.registration()?, op.functions(), op.methods()?, op.view_mapping()];
    Ok(parts.into_iter().collect())
}

impl Op {
    fn parse(core: Path, options: TokenStream, mut rule: ItemFn) -> Result<Self> {
        let function = rule.sig.ident.clone();
        let (mut name, mut is_method, mut dispatch, mut view) = (function.unraw().to_string(), false, None, None);
        let mut is_compact = false;
        let common = Common::parse(core, options, |option| {
            match option.path.require_ident()?.to_string().as_str() {
                "name" => name = option.value()?.parse::<LitStr>()?.value(),
                "method" => is_method = true,
                "compact" => is_compact = true,
                "dispatch" => dispatch = Some(option.value()?.parse::<Ident>()?),
                "view" => view = Some(option.value()?.parse()?),
                _ => {
                    return Err(option
                        .error("the options are `method`, `compact`, `name`, `dispatch`, `view`, `link` and `crate`"));
                }
            }
            Ok(())
        })?;
        if let Some(generic) = rule.sig.generics.type_params().next() {
            return Err(Error::new_spanned(generic, "a shape rule is not generic: it reads the dtype from a `Meta`"));
        }
        let ReturnType::Type(_, returned) = &rule.sig.output else {
            return Err(Error::new_spanned(&rule.sig, "a shape rule returns its outputs, as in `-> Result<Meta>`"));
        };
        let core = &common.core;
        let outputs = quote_spanned!(returned.span()=> <#returned as #core::__private::RuleReturn>::Outputs);
        let params = parameters(&mut rule)?.into_iter().map(Param::parse).collect::<Result<Vec<_>>>()?;
        let dispatch = dispatch.map_or(Ok(0), |wanted| {
            let position = params.iter().position(|param| wanted.unraw() == param.name);
            position.ok_or_else(|| Error::new_spanned(wanted, "the rule has no such parameter"))
        })?;
        let docs = rule.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
        let (visibility, marker) = (rule.vis.clone(), type_name(&function, "Op"));
        rule.sig.ident = Ident::new("rule", function.span());
        Ok(Self {
            common,
            name,
            is_method,
            is_compact,
            dispatch,
            view,
            docs,
            visibility,
            function,
            marker,
            params,
            outputs,
            rule,
        })
    }

    /// The parameters of a typed call, from the `skip`th on.
    fn signature(&self, skip: usize) -> TokenStream {
        let core = &self.common.core;
        let params =
            self.params.iter().skip(skip).map(|Param { variable, ty, .. }| quote!(#variable: impl #core::Pass<#ty>,));
        params.collect()
    }

    /// The typed parameters as a `&[Arg; N]`.
    fn packed(&self) -> TokenStream {
        let (core, op, error) = (&self.common.core, &self.name, local("error"));
        let args = self.params.iter().map(|Param { name, variable, ty, .. }| {
            quote!(#core::Pass::<#ty>::pass(&#variable).map_err(|#error| #error.for_argument(#name).in_op(#op))?.arg())
        });
        quote!(&[#(#args),*])
    }

    /// What the allocating call returns and what `_into` takes. The usual case is spelled out, so
    /// that it reads well in the docs.
    fn output_types(&self) -> (TokenStream, TokenStream) {
        let (core, outputs, returned) = (&self.common.core, &self.outputs, &self.rule.sig.output);
        if quote!(#returned).to_string().replace(' ', "") == "->Result<Meta>" {
            (quote!(#core::Tensor), quote!(#core::TensorMut<'_>))
        } else {
            (quote!(<#outputs as #core::Outputs>::Values), quote!(<#outputs as #core::Outputs>::Destinations<'_>))
        }
    }

    fn summary(&self) -> String {
        let lines = self.docs.iter().filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        });
        let paragraph = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        // Links lose their brackets and targets, since this is also shown as plain text.
        let mut parts = paragraph.split("`](");
        let first = parts.next().unwrap_or_default().to_owned();
        let unlinked = parts.fold(first, |text, part| text + "`" + part.split_once(')').map_or(part, |(_, rest)| rest));
        unlinked.replace("[`", "`").replace("`]", "`")
    }

    fn marker_type(&self) -> TokenStream {
        let Self { common: Common { core, .. }, visibility, function, marker, outputs, rule, .. } = self;
        let (signature, packed, (values, destinations)) = (self.signature(0), self.packed(), self.output_types());
        let (args, out, error) = (local("args"), local("out"), local("error"));
        let count = self.params.len();
        let held: Vec<_> = (0..count).map(|index| local(&format!("held_{index}"))).collect();
        let types: Vec<_> = self.params.iter().map(|param| with_lifetime(&param.ty, "'_")).collect();
        let (names, indices) = (self.params.iter().map(|param| &param.name), 0..count);
        let doc = format!(
            "The op [`{}`]: its constants and inference. A value of this type is a prepared call.",
            function.unraw()
        );
        let (run, run_into) = if self.is_compact {
            (quote!(#core::Op::call_for_tensor), quote!(#core::Op::call_into_tensor))
        } else {
            (quote!(#core::__private::call::<#outputs>), quote!(#core::__private::call_into::<#outputs>))
        };
        quote! {
            #[doc = #doc]
            #[derive(Debug)]
            #visibility struct #marker(#core::Prepared);

            #[allow(dead_code, clippy::too_many_arguments)]
            impl #marker {
                /// How many inputs of each sort it takes.
                #visibility const ARITY: #core::Arity = #core::Arity::of(<Self as #core::__private::signature::Signature>::PARAMS);

                /// How many tensors it needs, without optional ones and lists.
                #visibility const INPUTS: usize = Self::ARITY.tensors;

                /// The op, for calls by name.
                #[inline]
                #visibility const fn op() -> &'static #core::Op {
                    <Self as #core::__private::signature::Signature>::OP
                }

                /// The shape rule.
                #[inline]
                #rule

                /// Runs only the shape rule. Tensors may be given as `Meta`s, with unknown extents.
                #visibility fn infer(#signature) -> #core::Result<#outputs> {
                    #core::__private::infer(Self::op(), #packed, Self::unpack_for_rule)
                }

                /// A call that runs the shape rule again only when a shape, dtype, device or attribute changes.
                #visibility const fn prepare() -> Self {
                    Self(Self::op().prepare())
                }

                /// The allocating call.
                #[inline]
                #visibility fn call(&mut self, #signature) -> #core::Result<#values> {
                    #core::__private::call::<#outputs>((Self::op(), &mut self.0), #packed)
                }

                /// The call that writes to `out`.
                #[inline]
                #visibility fn call_into(&mut self, #signature #out: #destinations) -> #core::Result<()> {
                    #core::__private::call_into::<#outputs>((Self::op(), &mut self.0), #packed, #out)
                }

                #[inline(always)]
                fn unpack_for_rule(#args: &[#core::Arg<'_>]) -> #core::Result<#outputs> {
                    #(let #held = <#types as #core::RuleParam>::hold(&#args[#indices]).map_err(|#error| #error.for_argument(#names))?;)*
                    Self::rule(#(<#types as #core::RuleParam>::lend(&#held)),*)
                }

                // These two are not generic, so each is compiled once, here, with the op as a constant.
                fn run(#args: &[#core::Arg<'_>; #count]) -> #core::Result<#values> {
                    #run(Self::op(), #args)
                }

                fn run_into(#args: &[#core::Arg<'_>; #count], #out: #destinations) -> #core::Result<()> {
                    #run_into(Self::op(), #args, #out)
                }
            }
        }
    }

    fn registration(&self) -> Result<TokenStream> {
        let Self { common: Common { core, .. }, name, dispatch, marker, outputs, .. } = self;
        let params = self.params.iter().map(|param| param.schema(core)).collect::<Result<Vec<_>>>()?;
        let (summary, is_view) = (self.summary(), self.view.is_some());
        let submit = self.common.submit(quote!(Op), quote!(__OP));
        let (args, metas) = (local("args"), local("metas"));
        Ok(quote! {
            const _: () = {
                static __KERNELS: #core::__private::KernelTable = #core::__private::KernelTable::new();
                static __OP: #core::Op = #core::Op::new::<#marker>(#summary, #dispatch, #is_view, __describe, &__KERNELS);

                #[inline(always)]
                fn __describe(
                    #args: &[#core::Arg<'_>],
                    #metas: &mut #core::__private::PerOutput<#core::OutputMeta>,
                ) -> #core::Result<()> {
                    #core::Outputs::describe(#marker::unpack_for_rule(#args)?, #metas);
                    ::core::result::Result::Ok(())
                }

                impl #core::__private::signature::Signature for #marker {
                    const NAME: &'static str = #name;
                    const PARAMS: &'static [#core::Param] = &[#(#params),*];
                    const OUTPUTS: &'static [#core::OutputKind] = <#outputs as #core::Outputs>::KINDS;
                    const OP: &'static #core::Op = &__OP;
                }

                #submit
            };
        })
    }

    fn name_of_into(&self) -> (Ident, String) {
        let name = self.function.unraw();
        (format_ident!("{name}_into"), format!("As [`{name}`], and writes to `out`, which may have any strides."))
    }

    fn functions(&self) -> TokenStream {
        let Self { common: Common { core, .. }, docs, visibility, function, marker, .. } = self;
        let (signature, packed, (values, destinations)) = (self.signature(0), self.packed(), self.output_types());
        let ((function_into, into_doc), out) = (self.name_of_into(), local("out"));
        quote! {
            #(#docs)*
            #[inline]
            #[allow(dead_code, clippy::too_many_arguments)]
            #visibility fn #function(#signature) -> #core::Result<#values> {
                #marker::run(#packed)
            }

            #[doc = #into_doc]
            #[inline]
            #[allow(dead_code, clippy::too_many_arguments)]
            #visibility fn #function_into(#signature #out: #destinations) -> #core::Result<()> {
                #marker::run_into(#packed, #out)
            }
        }
    }

    fn methods(&self) -> Result<TokenStream> {
        let Self { common: Common { core, .. }, visibility, function, marker, .. } = self;
        if !self.is_method {
            return Ok(TokenStream::new());
        }
        let Some(Param { variable: first, .. }) = self.params.first() else {
            return Err(Error::new_spanned(function, "an op with no parameters cannot be a method"));
        };
        let (signature, packed, (values, destinations)) = (self.signature(1), self.packed(), self.output_types());
        let ((function_into, into_doc), out) = (self.name_of_into(), local("out"));
        let (extension, name) = (type_name(function, "Ext"), function.unraw());
        let (trait_doc, doc) =
            (format!("[`{name}`] as a method of tensors."), format!("{} See [`{name}`].", self.summary()));
        Ok(quote! {
            #[doc = #trait_doc]
            #[allow(dead_code, clippy::too_many_arguments)]
            #visibility trait #extension: #core::AsTensor {
                #[doc = #doc]
                #[inline]
                fn #function(&self, #signature) -> #core::Result<#values> {
                    let #first = self.as_tensor();
                    #marker::run(#packed)
                }

                #[doc = #into_doc]
                #[inline]
                fn #function_into(&self, #signature #out: #destinations) -> #core::Result<()> {
                    let #first = self.as_tensor();
                    #marker::run_into(#packed, #out)
                }
            }

            impl<T: #core::AsTensor + ?::core::marker::Sized> #extension for T {}
        })
    }

    /// A view op's mapping runs where a kernel would, on every backend, and touches no data.
    fn view_mapping(&self) -> TokenStream {
        let Self { common: Common { core, .. }, view: Some(view), marker, .. } = self else {
            return TokenStream::new();
        };
        let attributes =
            self.params.iter().enumerate().skip(1).map(|(index, param)| (index, with_lifetime(&param.ty, "'_")));
        let (call, mapped) = (local("call"), local("mapped"));
        let attributes = attributes.map(|(index, ty)| quote!(<#ty as #core::KernelParam<_>>::take(#call, #index)?));
        quote! {
            const _: () = {
                fn __map(#call: &mut #core::KernelCall<'_>) -> #core::Result<()> {
                    let #mapped = (#view)(<&#core::TensorRef<'_> as #core::KernelParam<_>>::take(#call, 0)?, #(#attributes),*)?;
                    #call.next_output()?.set(#core::TensorRef::to_tensor(&#mapped)?)
                }

                static __MAPPING: #core::Kernel =
                    #core::Kernel::new(#marker::op(), ::core::option::Option::None, &[(#core::DTypeSet::ALL, __map)]);
                #core::__private::submit! { #core::__private::Linked::<#core::Kernel>(&__MAPPING) }
            };
        }
    }
}

impl Param {
    fn parse(param: &mut syn::PatType) -> Result<Self> {
        let name = name_of(param)?;
        let default = param.attrs.extract_if(.., |attribute| attribute.path().is_ident("default")).next();
        Ok(Self {
            variable: Ident::new_raw(&name, param.pat.span()),
            ty: with_lifetime(&param.ty, "'static"),
            default: default.map(|attribute| attribute.parse_args()).transpose()?,
            name,
        })
    }

    fn schema(&self, core: &Path) -> Result<TokenStream> {
        let Self { name, ty, .. } = self;
        let default = match &self.default {
            Some(value) => default_arg(core, value, value).map(|arg| quote!(::core::option::Option::Some(#arg)))?,
            None => quote!(::core::option::Option::None),
        };
        Ok(quote! {
            #core::Param {
                name: #name,
                kind: <#ty as #core::RuleParam>::KIND,
                optional: <#ty as #core::RuleParam>::OPTIONAL,
                default: #default,
            }
        })
    }
}

/// The `Arg` for `value`, whose sort is that of `literal`: itself, or itself without its sign.
fn default_arg(core: &Path, value: &Expr, literal: &Expr) -> Result<TokenStream> {
    Ok(match literal {
        Expr::Unary(signed) => default_arg(core, value, &signed.expr)?,
        Expr::Array(_) => quote!(#core::Arg::Ints(&#value)),
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => quote!(#core::Arg::Text(#value)),
        Expr::Lit(ExprLit { lit: Lit::Bool(_), .. }) => quote!(#core::Arg::Scalar(#core::Scalar::Bool(#value))),
        Expr::Lit(ExprLit { lit: Lit::Int(_), .. }) => quote!(#core::Arg::Scalar(#core::Scalar::Int(#value))),
        Expr::Lit(ExprLit { lit: Lit::Float(_), .. }) => quote!(#core::Arg::Scalar(#core::Scalar::Float(#value))),
        _ => {
            return Err(Error::new_spanned(
                value,
                "a default is a number, a truth value, a string or an array of integers",
            ));
        }
    })
}
