//! The comparison of a kernel's signature with its op's, which runs in the compiler.
//!
//! Each check returns a [`Verdict`]. The macro panics with it in a constant that has the span of
//! the parameter concerned, so that the error points there.

use super::{Arity, OutputKind, Param, ParamKind, Role};

/// A kernel's parameters: each one's name and role.
pub type KernelSignature = &'static [(&'static str, Role)];

/// An op's constants, on the type that `#[op]` makes for it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op",
    note = "name a function that has the `#[op]` attribute"
)]
pub trait Signature {
    /// Its name.
    const NAME: &'static str;
    /// Its inputs and attributes.
    const PARAMS: &'static [Param];
    /// Its outputs.
    const OUTPUTS: &'static [OutputKind];
    /// The op itself.
    const OP: &'static super::Op;
}

/// A complaint, or the empty string. Constants cannot format, so this joins pieces by hand.
#[derive(Debug)]
pub struct Verdict {
    text: [u8; 512],
    len: usize,
}

impl Verdict {
    const FINE: Self = Self { text: [0; _], len: 0 };

    const fn of(pieces: &[&str]) -> Self {
        Self::FINE.and(pieces)
    }

    const fn and(mut self, mut pieces: &[&str]) -> Self {
        while let [piece, rest @ ..] = pieces {
            if let Some((free, _)) = self.text.split_at_mut(self.len).1.split_at_mut_checked(piece.len()) {
                free.copy_from_slice(piece.as_bytes());
                self.len += piece.len();
            }
            pieces = rest;
        }
        self
    }

    /// The complaint, if there is one.
    const fn complaint(&self) -> Option<&str> {
        match str::from_utf8(self.text.split_at(self.len).0) {
            Ok(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

/// Stops the compiler with the verdict's complaint, if it has one.
#[track_caller]
pub const fn enforce(verdict: &Verdict) {
    if let Some(complaint) = verdict.complaint() {
        panic!("{}", complaint);
    }
}

/// The position of the op's parameter `name`, or the number of parameters if there is none.
pub const fn position(params: &[Param], name: &str) -> usize {
    let mut index = 0;
    while index < params.len() && !same(params[index].name, name) {
        index += 1;
    }
    index
}

/// Whether the kernel's parameter at `index` is one that the op has.
pub const fn check_param<S: Signature>(kernel: KernelSignature, index: usize) -> Verdict {
    let (name, role) = kernel[index];
    match role {
        Role::Context => Verdict::FINE,
        Role::Output(kind) => {
            let nth = count_outputs::<S>(kernel.split_at(index).0);
            if position(S::PARAMS, name) < S::PARAMS.len() {
                Verdict::of(&["`", name, "` is an input of op `", S::NAME, "`, so its kernel cannot write to it"])
            } else if nth >= S::OUTPUTS.len() {
                Verdict::of(&["`", name, "` is one output more than op `", S::NAME, "` returns"])
            } else if S::OUTPUTS[nth] as u8 != kind as u8 {
                disagree::<S>(name, ("", kind.description()), ("", S::OUTPUTS[nth].description()))
            } else {
                Verdict::FINE
            }
        }
        Role::Argument { kind, optional } => {
            let Some(param) = S::PARAMS.split_at(position(S::PARAMS, name)).1.first() else {
                return unknown::<S>(name);
            };
            let expected = if let ParamKind::HostRead = param.kind { ParamKind::Tensor } else { param.kind };
            if kind as u8 == expected as u8 && optional == param.optional {
                return Verdict::FINE;
            }
            disagree::<S>(name, (maybe(optional), kind.description()), (maybe(param.optional), expected.description()))
        }
    }
}

/// Whether the kernel takes all that the op has. It is silent if a parameter has a complaint of its own.
pub const fn check_complete<S: Signature>(kernel: KernelSignature) -> Verdict {
    let mut index = 0;
    while index < kernel.len() {
        if check_param::<S>(kernel, index).complaint().is_some() {
            return Verdict::FINE;
        }
        index += 1;
    }
    let mut params = S::PARAMS;
    while let [param, rest @ ..] = params {
        if !matches!(param.kind, ParamKind::Device) && !takes(kernel, param.name) {
            return Verdict::of(&[
                "this kernel lacks the parameter `",
                param.name,
                "` of op `",
                S::NAME,
                "`, which is ",
            ])
            .and(&[param.kind.description(), "; if it is not needed, take it as `_", param.name, "`"]);
        }
        params = rest;
    }
    if count_outputs::<S>(kernel) < S::OUTPUTS.len() {
        return Verdict::of(&["this kernel lacks an output of op `", S::NAME, "`: "])
            .and(&["add a parameter of type `AccessorMut`, `TensorMut` or `Output`"]);
    }
    Verdict::FINE
}

/// The inputs among a kernel's parameters.
pub const fn arity(mut kernel: KernelSignature) -> Arity {
    let mut arity = Arity::NONE;
    while let [(_, role), rest @ ..] = kernel {
        if let Role::Argument { kind, optional } = *role {
            arity.count(kind, optional);
        }
        kernel = rest;
    }
    arity
}

const fn disagree<S: Signature>(name: &str, here: (&str, &str), there: (&str, &str)) -> Verdict {
    Verdict::of(&[
        "`",
        name,
        "` is ",
        here.0,
        here.1,
        " in this kernel, but ",
        there.0,
        there.1,
        " in op `",
        S::NAME,
        "`",
    ])
}

const fn maybe(optional: bool) -> &'static str {
    if optional { "an `Option` of " } else { "" }
}

const fn unknown<S: Signature>(name: &str) -> Verdict {
    let mut verdict = Verdict::of(&["op `", S::NAME, "` has no parameter `", name, "`; a kernel uses the op's names:"]);
    let mut params = S::PARAMS;
    while let [param, rest @ ..] = params {
        verdict = verdict.and(&[" `", param.name, "`"]);
        params = rest;
    }
    verdict.and(&[". An output has a type that can be written: `AccessorMut`, `TensorMut` or `Output`"])
}

/// An input that is taken as writable does not count, or a true output would be blamed beside it.
const fn count_outputs<S: Signature>(kernel: &[(&str, Role)]) -> usize {
    match kernel {
        [] => 0,
        [(name, Role::Output(_)), rest @ ..] if position(S::PARAMS, name) == S::PARAMS.len() => {
            1 + count_outputs::<S>(rest)
        }
        [_, rest @ ..] => count_outputs::<S>(rest),
    }
}

const fn takes(kernel: &[(&str, Role)], wanted: &str) -> bool {
    match kernel {
        [] => false,
        [(name, role), rest @ ..] => matches!(role, Role::Argument { .. }) && same(name, wanted) || takes(rest, wanted),
    }
}

const fn same(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        (a, b) = (a_rest, b_rest);
    }
    a.is_empty() && b.is_empty()
}
