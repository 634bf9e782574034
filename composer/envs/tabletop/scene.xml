<!-- Metres. The table top is z = 0; x points to the camera's right and y away from it. -->
<mujoco model="tabletop">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10" noslip_iterations="2"/>
  <statistic extent="1" center="0 0 0"/>
  <visual>
    <global offwidth="512" offheight="512"/>
    <headlight ambient="0.52 0.52 0.52" diffuse="0.12 0.12 0.12" specular="0 0 0"/>
    <map znear="0.01" zfar="6" shadowclip="0.7"/>
    <quality numslices="14" numstacks="7" numquads="1" shadowsize="2048"/>
  </visual>

  <default>
    <geom solref="0.01 1" solimp="0.95 0.99 0.001" friction="0.6 0.005 0.0001" density="500"/>
    <material specular="0.1"/>
    <default class="look"><geom contype="0" conaffinity="0" density="0"/></default>
    <default class="hull"><geom group="3"/></default>
    <default class="block"><geom type="box" size="0.022 0.022 0.022"/></default>
    <default class="slide">
      <joint type="slide" armature="0.5"/><position kp="6000" kv="130" forcerange="-25 25"/>
    </default>
    <default class="hinge">
      <joint type="hinge" armature="0.02"/><position kp="300" kv="6" forcerange="-6 6"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.1" damping="25"/>
      <geom type="box" size="0.005 0.011 0.045" friction="1.2 0.02 0.0001" condim="4"
            material="graphite"/>
      <position kp="600" forcerange="-8 8"/>
    </default>
  </default>

  <asset>
    <texture name="wood" type="2d" builtin="flat" width="256" height="256"/>
    <material name="wood" texture="wood" texrepeat="4 4" specular="0"/>
    <material name="graphite" rgba="0.2 0.22 0.26 1"/>
    <material name="porcelain" rgba="0.97 0.98 1 1"/>
    <material name="cabinet" rgba="0.42 0.5 0.58 1"/>
    <material name="drawer" rgba="0.25 0.72 0.74 1"/>
    <material name="bottle" rgba="0.56 0.27 0.75 1"/>
    <material name="button" rgba="1 0.85 0.05 1"/>
  </asset>

  <worldbody>
    <light directional="true" pos="-0.3 -0.5 1.5" dir="0.25 0.4 -1" diffuse="0.48 0.47 0.45"/>
    <camera name="static" pos="0 -0.86 1.13" xyaxes="1 0 0 0 0.77 0.638" fovy="29"/>
    <geom name="table" type="plane" size="2.4 2.4 5" material="wood"/>

    <body name="gripper" gravcomp="1">
      <joint name="x" class="slide" axis="1 0 0"/>
      <joint name="y" class="slide" axis="0 1 0"/>
      <joint name="z" class="slide" axis="0 0 1"/>
      <joint name="yaw" class="hinge" axis="0 0 1"/>
      <joint name="pitch" class="hinge" axis="0 1 0"/>
      <joint name="roll" class="hinge" axis="1 0 0"/>
      <geom type="box" size="0.052 0.014 0.009" pos="0 0 0.087" material="graphite"/>
      <geom type="cylinder" size="0.017 0.02" pos="0 0 0.114" material="graphite"/>
      <camera name="wrist" pos="0 -0.055 0.11" xyaxes="1 0 0 0 0.95 0.31" fovy="75"/>
      <body name="left finger" pos="-0.005 0 0.035" gravcomp="1">
        <joint name="left finger" class="finger" axis="-1 0 0"/><geom class="finger"/>
      </body>
      <body name="right finger" pos="0.005 0 0.035" gravcomp="1">
        <joint name="right finger" class="finger" axis="1 0 0"/><geom class="finger"/>
      </body>
    </body>

    <body name="red block"><freejoint/><geom class="block" rgba="0.88 0.14 0.14 1"/></body>
    <body name="green block"><freejoint/><geom class="block" rgba="0.12 0.66 0.24 1"/></body>
    <body name="blue block"><freejoint/><geom class="block" rgba="0.13 0.3 0.92 1"/></body>

    <body name="bottle">
      <freejoint/>
      <geom type="cylinder" size="0.018 0.04" material="bottle"/>
      <geom class="look" type="sphere" size="0.0178" pos="0 0 0.04" material="bottle"/>
      <geom type="cylinder" size="0.008 0.016" pos="0 0 0.056" material="bottle"/>
    </body>

    <!-- Its round wall is added in scene.py. -->
    <body name="bowl" mocap="true">
      <geom class="hull" type="cylinder" size="0.045 0.002" pos="0 0 0.002"/>
    </body>

    <body name="button" mocap="true">
      <geom type="cylinder" size="0.031 0.004" pos="0 0 0.004" material="button"/>
      <body name="cap" pos="0 0 0.022" gravcomp="1">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.012" stiffness="150"
               damping="4" armature="0.05"/>
        <geom type="cylinder" size="0.024 0.008" material="button"/>
      </body>
    </body>

    <body name="cabinet" mocap="true">
      <geom type="box" size="0.07 0.07 0.003" pos="0 0.07 0.063" material="cabinet"/>
      <geom type="box" size="0.003 0.07 0.03" pos="-0.067 0.07 0.03" material="cabinet"/>
      <geom type="box" size="0.003 0.07 0.03" pos="0.067 0.07 0.03" material="cabinet"/>
      <body name="drawer" pos="0 0 0.031">
        <joint name="drawer" type="slide" axis="0 -1 0" range="0 0.12" damping="8"
               frictionloss="1" armature="0.1"/>
        <geom type="box" size="0.062 0.003 0.027" pos="0 -0.003 0" material="drawer"/>
        <geom class="look" type="box" size="0.06 0.065 0.002" pos="0 0.065 -0.024"
              material="drawer"/>
        <geom class="look" type="box" size="0.002 0.065 0.022" pos="-0.06 0.065 0"
              material="drawer"/>
        <geom class="look" type="box" size="0.002 0.065 0.022" pos="0.06 0.065 0"
              material="drawer"/>
        <geom type="box" size="0.008 0.022 0.008" pos="0 -0.028 0.004" material="drawer"/>
        <site name="handle" pos="0 -0.033 0.004" group="3"/>
      </body>
    </body>
  </worldbody>

  <contact>
    <exclude body1="button" body2="cap"/>
    <exclude body1="cabinet" body2="drawer"/>
    <exclude body1="left finger" body2="right finger"/>
  </contact>
  <equality><joint joint1="left finger" joint2="right finger" solref="0.01 1"/></equality>

  <actuator>
    <position class="slide" joint="x"/>
    <position class="slide" joint="y"/>
    <position class="slide" joint="z"/>
    <position class="hinge" joint="roll"/>
    <position class="hinge" joint="pitch"/>
    <position class="hinge" joint="yaw"/>
    <position class="finger" joint="left finger"/>
    <position class="finger" joint="right finger"/>
  </actuator>
</mujoco>
