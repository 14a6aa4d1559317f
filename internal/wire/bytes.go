package wire

// Bytes is Text for a slice. Reading gives a copy, or nil for no bytes.
func Bytes(c *Codec, v *[]byte) {
	length := uint64(len(*v))
	Number(c, &length)
	if c.Reading {
		*v = append([]byte(nil), c.take(length)...)
	} else {
		c.Buf = append(c.Buf, *v...)
	}
}

// Present codes whether there is a value, which the caller then codes. Reading makes a new one.
func Present[T any](c *Codec, v **T) bool {
	present := *v != nil
	if Bool(c, &present); c.Reading {
		if *v = nil; present {
			*v = new(T)
		}
	}
	return present
}

// Each codes a List and its elements.
func Each[T any](c *Codec, v *[]T, limit int, code func(*T, *Codec)) {
	List(c, v, limit)
	for i := range *v {
		code(&(*v)[i], c)
	}
}
