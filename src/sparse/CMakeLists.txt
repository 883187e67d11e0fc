tidemill_part(sparse tidemill_base hwy::hwy)
