// Uses on the device each kind of thing that PyTorch's headers offer there.
#include <torch/extension.h>

#include <ATen/AccumulateType.h>
#include <ATen/NumericUtils.h>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/detail/IndexUtils.cuh>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAMathCompat.h>

template <class T> using Rows = at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits>;

__constant__ float bias[4];

template <class T> __global__ void scale(Rows<T> x, T *sum, at::acc_type<T, true> factor) {
    CUDA_KERNEL_ASSERT(blockIdx.x < x.size(0));
    T value = x[blockIdx.x][threadIdx.x] * static_cast<T>(factor) + T(1);
    if (!at::_isnan(value)) gpuAtomicAdd(sum, value / T(bias[threadIdx.x % 4]));
}

template <class T> __global__ void limit(T *x, const int *steps) {
    T most = std::numeric_limits<T>::max(), step = T(float(steps[0]));
    x[0] = x[0] < step ? most - step : T(c10::cuda::compat::tanh(float(-x[1] * 2)));
}

__global__ void rotate(c10::complex<float> *z, at::cuda::detail::TensorInfo<long, int> turns) {
    int at = at::cuda::detail::IndexToOffset<long, int, -1>::get(threadIdx.x, turns);
    z[0] = std::exp(z[1]) * float(turns.data[at]) + std::abs(z[2]);
}

static torch::Tensor run(torch::Tensor x) {
    const c10::cuda::CUDAGuard guard(x.device());
    TORCH_CHECK(x.dim() == 2, "It has the shape ", x.sizes());
    auto sum = torch::zeros({1}, x.options());
    auto stream = at::cuda::getCurrentCUDAStream();
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "run", [&] {
        auto rows = x.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>();
        scale<scalar_t><<<x.size(0), x.size(1), 0, stream>>>(rows, sum.data_ptr<scalar_t>(), 2);
        limit<<<1, 1, 0, stream>>>(x.data_ptr<scalar_t>(), nullptr);
    });
    limit<<<1, 1>>>(x.data_ptr<at::Float8_e4m3fn>(), nullptr);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return sum;
}

PYBIND11_MODULE(sample, m) { m.def("run", &run); }
