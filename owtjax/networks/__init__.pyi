from .cnn_bilstm_attention import CNNBiLSTMAttention as CNNBiLSTMAttention
from .f_transformer import FTransformer as FTransformer
from .f_transformer import Transformer as Transformer
from .fecam import FECAM as FECAM
