//! What this machine has: vector instructions, cache and memory.

use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

use fearless_simd::Level;

/// A set of vector instructions that this processor has. The best is used unless you choose another.
#[derive(Clone, Copy)]
pub struct VectorLevel(Level);

thread_local! {
    static CHOSEN: Cell<Option<Level>> = const { Cell::new(None) };
}

impl VectorLevel {
    /// The level that calls from this thread use.
    #[inline]
    pub fn current() -> Self {
        Self(CHOSEN.get().unwrap_or_else(Level::new))
    }

    /// Every level that can run here, best first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            best.as_avx512().map(Level::Avx512),
            best.as_avx2().map(Level::Avx2),
            best.as_sse4_2().map(Level::Sse4_2),
            best.as_sse2().map(Level::Sse2).or(Some(best)),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [Some(best)];
        levels.into_iter().flatten().map(Self).collect()
    }

    /// Runs `body` with this level for the calls that it makes on this thread, to test or compare it.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Level>);

        impl Drop for Restore {
            fn drop(&mut self) {
                CHOSEN.set(self.0);
            }
        }

        let _restore = Restore(CHOSEN.replace(Some(self.0)));
        body()
    }

    /// Runs `body` built for AVX2 if this level has that, and else for the target's baseline. Mark the closure, and
    /// all that it calls, `#[inline(always)]`. It builds in half the time of a dispatch to every level.
    #[inline(always)]
    pub fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(avx2) = self.0.as_avx2() {
            return fearless_simd::Simd::vectorize(avx2, body);
        }
        body()
    }

    /// It as the level that `fearless_simd::dispatch!` takes, for kernels of your own.
    #[inline]
    pub fn simd(self) -> Level {
        self.0
    }
}

/// As `fearless_simd::dispatch!`, for just the widest and the narrowest level that has byte shuffles. It gives
/// `None` at a level with none.
macro_rules! with_byte_shuffles {
    ($level:expr, $simd:ident => $body:expr) => {{
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let result = with_byte_shuffles!($level, $simd => $body; as_avx2 as_sse4_2);
        #[cfg(target_arch = "aarch64")]
        let result = with_byte_shuffles!($level, $simd => $body; as_neon);
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
        let result = fearless_simd::dispatch!($level, $simd => (!$level.is_fallback()).then(|| $body));
        result
    }};
    ($level:expr, $simd:ident => $body:expr; $($token:ident)*) => {
        $(if let Some($simd) = $level.$token() {
            Some(fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body))
        } else)* {
            None
        }
    };
}
pub(crate) use with_byte_shuffles;

/// As `fearless_simd::dispatch!`, for just AVX2 and the target's baseline, which builds in half the time.
macro_rules! with_vectors {
    ($level:expr, $simd:ident => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let result = match ($level.as_avx2(), $level.as_sse2()) {
            (Some($simd), _) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            (_, Some($simd)) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            _ => unreachable!("every x86-64 processor has SSE2"),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!($level, $simd => $body);
        result
    }};
}
pub(crate) use with_vectors;

impl fmt::Debug for VectorLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{:?}", self.0).split('(').next().unwrap_or_default())
    }
}

/// The size of the last cache, or that of a common server's where the system does not say.
pub(crate) static LAST_CACHE: LazyLock<usize> = LazyLock::new(|| {
    let size = |index| {
        let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
        text.trim().strip_suffix('K')?.parse::<usize>().ok()
    };
    (0..).map_while(size).max().map_or(32 << 20, |kib| kib << 10)
});

/// The most memory that this process can have, where the system says: RAM and swap, or less in a container.
pub(crate) static MEMORY: LazyLock<Option<usize>> = LazyLock::new(|| {
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = limits.iter().filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.chain(installed_memory()).min()
});

#[cfg(target_os = "linux")]
fn installed_memory() -> Option<usize> {
    // SAFETY: all zeros is a valid `sysinfo`, and the call only fills it in.
    let info = unsafe {
        let mut info = std::mem::zeroed::<libc::sysinfo>();
        (libc::sysinfo(&mut info) == 0).then_some(info)?
    };
    (info.totalram as usize).checked_add(info.totalswap as usize)?.checked_mul(info.mem_unit as usize)
}

#[cfg(not(target_os = "linux"))]
fn installed_memory() -> Option<usize> {
    None
}
