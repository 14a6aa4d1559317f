package config

// ForApp returns an application's settings on this instance.
func (c Config) ForApp(name string, args []string, env map[string]string, _ []Setting) (App, error) {
	app := c.App
	app.Name, app.Args, app.Env = name, args, env
	return app, nil
}

// ForInstance returns c with the stored settings that are not an application's.
func (c Config) ForInstance([]Setting) (Config, error) { return c, nil }
